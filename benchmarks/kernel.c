/* LB-WeightUCB at d = 2 in float32. Each lane of a vector is one γ. -D gives LANES and ARMS. */

#include <math.h>

/* One trial for LANES values of γ, which share its arms and noise. */
void trial(int horizon, float ridge,
           const float *restrict gamma,  /* (LANES) */
           const float *restrict radius, /* (horizon, LANES) */
           const float *restrict theta,  /* (horizon, 2) */
           const float *restrict noise,  /* (horizon) */
           const float *restrict arms,   /* (2, ARMS) */
           float *restrict regret)       /* (LANES): added to */
{
    const float *x = arms, *y = arms + ARMS;
    float xx[ARMS], xy[ARMS], yy[ARMS];
    for (int k = 0; k < ARMS; k++)
        xx[k] = x[k] * x[k], xy[k] = x[k] * y[k], yy[k] = y[k] * y[k];

    /* V - λI, and the discounted sum of reward times arm. */
    float vxx[LANES] = {0}, vxy[LANES] = {0}, vyy[LANES] = {0}, bx[LANES] = {0}, by[LANES] = {0};

    for (int t = 0; t < horizon; t++, theta += 2, radius += LANES) {
        float theta_x = theta[0], theta_y = theta[1], error = noise[t], best_mean = -1e30f;
        for (int k = 0; k < ARMS; k++)
            best_mean = fmaxf(best_mean, x[k] * theta_x + y[k] * theta_y);

        /* With the lanes outermost, the loop over arms keeps everything in registers. */
#pragma omp simd
        for (int i = 0; i < LANES; i++) {
            /* θ̂, and β²V⁻¹ as the weights of xx, xy and yy. */
            float a = vxx[i] + ridge, b = vxy[i], c = vyy[i] + ridge;
            float inverse = 1 / (a * c - b * b), scale = radius[i] * radius[i] * inverse;
            float ex = (c * bx[i] - b * by[i]) * inverse, ey = (a * by[i] - b * bx[i]) * inverse;
            float wxx = c * scale, wxy = -2 * b * scale, wyy = a * scale;

            /* Equation (6). Keeping the best arm itself, not its index, saves a gather. */
            float top = -1e30f, px = 0, py = 0;
            for (int k = 0; k < ARMS; k++) {
                float xk = x[k], yk = y[k];
                float score = ex * xk + ey * yk + sqrtf(wxx * xx[k] + wxy * xy[k] + wyy * yy[k]);
                px = score > top ? xk : px;
                py = score > top ? yk : py;
                top = fmaxf(top, score);
            }

            float mean = px * theta_x + py * theta_y, reward = mean + error;
            vxx[i] = gamma[i] * vxx[i] + px * px;
            vxy[i] = gamma[i] * vxy[i] + px * py;
            vyy[i] = gamma[i] * vyy[i] + py * py;
            bx[i] = gamma[i] * bx[i] + reward * px;
            by[i] = gamma[i] * by[i] + reward * py;
            regret[i] += best_mean - mean;
        }
    }
}
