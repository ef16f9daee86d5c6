// LB-WeightUCB in float32, written by hand for one case. A thread is one γ in one trial.
// -D gives DIM, ARMS, SETTINGS, HORIZON and BLOCK. θ has two coordinates.

static_assert(BLOCK % SETTINGS == 0, "a block must hold whole trials");
constexpr int PADDED = DIM == 2 ? 2 : (DIM + 3) / 4 * 4;  // so that loads are wide

// Each thread writes the sum of the means of the arms that it played.
extern "C" __global__ void __launch_bounds__(BLOCK)
    runs(const float *__restrict__ gammas,   // (SETTINGS)
         const float2 *__restrict__ thetas,  // (HORIZON)
         const float *__restrict__ noise,    // (trials, HORIZON)
         const float *__restrict__ features, // (trials, ARMS, DIM)
         float *__restrict__ earned)         // (trials, SETTINGS)
{
    __shared__ __align__(16) float tables[BLOCK / SETTINGS][ARMS][PADDED];
    int run = blockIdx.x * BLOCK + threadIdx.x, trial = run / SETTINGS, setting = run % SETTINGS;
    auto arms = tables[threadIdx.x / SETTINGS];
    for (int n = setting; n < ARMS * DIM; n += SETTINGS)
        arms[n / DIM][n % DIM] = features[trial * ARMS * DIM + n];
    __syncthreads();

    float gamma = gammas[setting], count = 0, total = 0, gram[DIM][DIM] = {}, response[DIM] = {};
    for (int t = 0; t < HORIZON; t++) {
        // CC' = V, with reciprocals on the diagonal, and z = C⁻¹b. The ridge is d.
        float c[DIM][DIM], z[DIM];
#pragma unroll
        for (int i = 0; i < DIM; i++) {
            z[i] = response[i];
#pragma unroll
            for (int j = 0; j <= i; j++) {
                float rest = gram[i][j] + (i == j ? DIM : 0);
#pragma unroll
                for (int k = 0; k < j; k++) rest -= c[i][k] * c[j][k];
                c[i][j] = i == j ? rsqrtf(rest) : rest * c[j][j];
                z[i] = i == j ? z[i] * c[i][i] : z[i] - c[i][j] * z[j];
            }
        }

        // Equation (6), in the coordinates that C whitens.
        float growth = DIM * logf(1 + count / (DIM * DIM)), top = -1e30f;
        float radius = sqrtf(DIM) + sqrtf(2 * logf(2.f * HORIZON) + growth);
        int played = 0;
#pragma unroll 10
        for (int arm = 0; arm < ARMS; arm++) {
            float y[DIM], square = 0, prediction = 0;
#pragma unroll
            for (int i = 0; i < DIM; i++) {
                y[i] = arms[arm][i];
#pragma unroll
                for (int j = 0; j < i; j++) y[i] -= c[i][j] * y[j];
                y[i] *= c[i][i];
                square += y[i] * y[i], prediction += y[i] * z[i];
            }
            float score = prediction + radius * sqrtf(square);
            played = score > top ? arm : played, top = fmaxf(top, score);
        }

        const float *x = arms[played];
        float mean = x[0] * thetas[t].x + x[1] * thetas[t].y;
        float reward = mean + noise[trial * HORIZON + t];
#pragma unroll
        for (int i = 0; i < DIM; i++) {
            response[i] = gamma * response[i] + reward * x[i];
#pragma unroll
            for (int j = 0; j <= i; j++) gram[i][j] = gamma * gram[i][j] + x[i] * x[j];
        }
        count = gamma * gamma * count + 1, total += mean;
    }
    earned[run] = total;
}
