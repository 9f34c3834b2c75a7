/* The constants behind the float32 transcendentals. Each polynomial is a minimax fit, lowest power
 * first, whose own error is below a quarter of a unit in the last place. */
#ifndef STK_KERNELS_APPROXIMATIONS_H
#define STK_KERNELS_APPROXIMATIONS_H

#define STK_LOG2_E 1.44269504F
#define STK_LN2_HIGH 0.693359375F /* short enough that its product with an exponent is exact */
#define STK_LN2_LOW (-2.12194440e-4F)

/* exp is 0 below the first and infinite above the second. */
#define STK_EXP_LOWEST (-104.0F)
#define STK_EXP_HIGHEST 89.0F

/* (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2 */
static const float stk_exp_terms[] = {0.5F, 0.16666542F, 0.0416662805F, 0.00836665928F,
                                      0.00139465788F};

/* (log(1 + f) - f + f^2 / 2) / f^3, for sqrt(1/2) <= 1 + f <= sqrt(2) */
static const float stk_log_terms[] = {0.333333164F, -0.250008106F, 0.200022861F, -0.166245535F,
                                      0.141811967F, -0.131287679F, 0.128816217F, -0.0785954595F};

/* (tanh(x) / x - 1) / x^2 in x^2, for |x| <= STK_TANH_SMALL */
#define STK_TANH_SMALL 0.625F
static const float stk_tanh_terms[] = {-0.333332837F, 0.133314908F, -0.0537434965F, 0.0206505787F,
                                       -0.00571703678F};

/* erf(x) / x - 1 in x^2, for |x| <= 1 */
static const float stk_erf_terms[] = {0.128379166F,   -0.37612626F,   0.112836003F,
                                      -0.0268544443F, 0.00518953521F, -0.000802084105F,
                                      7.8891193e-05F};

/* log(erfc(1 + x)), for 0 <= x <= 3 */
static const float stk_erfc_terms[] = {-1.84960556F,   -2.63896561F,   -0.843135357F,
                                       -0.0414245799F, 0.00974940229F, -0.00171366252F,
                                       0.000154241745F};

/* Beyond this, taking out multiples of pi in these parts loses digits. */
#define STK_SINE_LIMIT 65536.0F
static const float stk_pi_parts[] = {0x1.921fb4p1F, 0x1.4442dp-23F, 0x1.84698ap-47F};

/* (sin(r) / r - 1) / r^2 in r^2, for |r| <= pi / 2 */
static const float stk_sine_terms[] = {-0.166666672F, 0.00833333097F, -0.000198408801F,
                                       2.75258617e-06F, -2.38953284e-08F};

#endif
