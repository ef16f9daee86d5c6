/* LB-WeightUCB at any d in float32, with its loops tiled for registers. Each lane of a vector is
   one γ. -D gives LANES, ARMS and DIM. */

#include <math.h>
#include <string.h>

#ifdef __AVX512F__
#define WIDTH 16
#elif defined __AVX__
#define WIDTH 8
#else
#define WIDTH 4
#endif
#define TILE 10 /* the arms that are scored together */
#define ROWS 4  /* the rows of the factor that are found together */
#define EACH(i, count) for (int i = 0; i < (count); i++)

_Static_assert(LANES % WIDTH == 0 && ARMS % TILE == 0, "vectors and tiles must be whole");

typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef int Integers __attribute__((vector_size(4 * WIDTH)));

static const Floats zero;

static Floats load(const float *numbers) {
    Floats vector;
    memcpy(&vector, numbers, sizeof vector);
    return vector;
}

static Floats square_root(Floats squares) {
    EACH(lane, WIDTH) squares[lane] = sqrtf(squares[lane]);
    return squares;
}

/* The lower triangle of C, where CC' = gram + ridge I. Its diagonal holds reciprocals. */
static void factor(Floats gram[DIM][DIM], float ridge, Floats c[DIM][DIM]) {
    EACH(j, DIM) {
        Floats pivot = gram[j][j] + ridge;
        EACH(k, j) pivot -= c[j][k] * c[j][k];
        Floats scale = c[j][j] = 1 / square_root(pivot);
        int i = j + 1;
        for (; i + ROWS <= DIM; i += ROWS) {
            Floats rest[ROWS];
            EACH(row, ROWS) rest[row] = gram[i + row][j];
            EACH(k, j) EACH(row, ROWS) rest[row] -= c[i + row][k] * c[j][k];
            EACH(row, ROWS) c[i + row][j] = rest[row] * scale;
        }
        for (; i < DIM; i++) {
            Floats rest = gram[i][j];
            EACH(k, j) rest -= c[i][k] * c[j][k];
            c[i][j] = rest * scale;
        }
    }
}

/* The lower triangle of W, the inverse of C, so that V⁻¹ = W'W. */
static void invert(Floats c[DIM][DIM], Floats w[DIM][DIM]) {
    EACH(i, DIM) {
        EACH(j, i) w[i][j] = zero;
        EACH(k, i) EACH(j, k + 1) w[i][j] -= c[i][k] * w[k][j];
        EACH(j, i) w[i][j] *= c[i][i];
        w[i][i] = c[i][i];
    }
}

/* Equation (6). */
static Integers best_arm(Floats w[DIM][DIM], Floats estimate[DIM], Floats radius,
                         const float arms[DIM][ARMS]) {
    Floats top = zero - 1e30f;
    Integers best = {0};
    for (int first = 0; first < ARMS; first += TILE) {
        Floats squares[TILE], sums[TILE];
        EACH(k, TILE) squares[k] = zero;
        EACH(i, DIM) {
            EACH(k, TILE) sums[k] = zero;
            EACH(j, i + 1) EACH(k, TILE) sums[k] += w[i][j] * arms[j][first + k];
            EACH(k, TILE) squares[k] += sums[k] * sums[k];
        }
        EACH(k, TILE) sums[k] = radius * square_root(squares[k]);
        EACH(j, DIM) EACH(k, TILE) sums[k] += estimate[j] * arms[j][first + k];
        EACH(k, TILE) {
            Integers wins = sums[k] > top;
            best = (wins & (first + k)) | (~wins & best);
            EACH(lane, WIDTH) top[lane] = fmaxf(top[lane], sums[k][lane]);
        }
    }
    return best;
}

/* One trial for LANES values of γ, which share its arms and noise. θ has two coordinates. */
void trial(int horizon, float ridge, const float gammas[LANES], const float radii[][LANES],
           const float thetas[][2], const float noise[], const float arms[DIM][ARMS],
           float regrets[LANES]) {
    static Floats gram[DIM][DIM], c[DIM][DIM], w[DIM][DIM], response[DIM], estimate[DIM], x[DIM];
    for (int first = 0; first < LANES; first += WIDTH) {
        Floats gamma = load(gammas + first), regret = zero;
        memset(gram, 0, sizeof gram), memset(response, 0, sizeof response);
        EACH(t, horizon) {
            factor(gram, ridge, c);
            invert(c, w);
            EACH(i, DIM) {
                Floats whitened = estimate[i] = zero;
                EACH(j, i + 1) whitened += w[i][j] * response[j];
                EACH(j, i + 1) estimate[j] += w[i][j] * whitened;
            }
            Integers played = best_arm(w, estimate, load(radii[t] + first), arms);
            EACH(i, DIM) EACH(lane, WIDTH) x[i][lane] = arms[i][played[lane]];

            float along = thetas[t][0], across = thetas[t][1], best = -1e30f;
            EACH(k, ARMS) best = fmaxf(best, along * arms[0][k] + across * arms[1][k]);
            Floats mean = along * x[0] + across * x[1], reward = mean + noise[t];
            EACH(i, DIM) {
                response[i] = gamma * response[i] + reward * x[i];
                EACH(j, i + 1) gram[i][j] = gamma * gram[i][j] + x[i] * x[j];
            }
            regret += best - mean;
        }
        memcpy(regrets + first, &regret, sizeof regret);
    }
}
