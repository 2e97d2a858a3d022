"""The hand-set numbers that steer a fit and its forecasts.

Those of the screen are in `data._yardsticks`. Sizes of chunks and samples, and caps on iterations,
stand beside the code that they bound.
"""

# The score (see `stats._score`)

# Of a parameter. One that is not needed gains this much by chance once in 2,000 times, so this is
# also the level of every test.
PRICE = 12.0
# Added for each power of a monomial beyond the first, so that the lowest degree wins a tie.
DEGREE_PRICE = 2.0
# A rival that scores within this of the best is over a twentieth as likely, and so not ruled out.
TIE = 6.0
# ν. A misfit is smooth, so it counts as this many independent values however many cells it covers.
MISFIT_FREEDOM = 40.0
# ν for what the terms could remove. Were it as low, a short wrong law would beat a long true one.
LAW_FREEDOM = 200.0
# The least share of a sum of squares that matters. Where no law is true, less is won by luck.
WORTHWHILE = 0.05

# Errors that are not noise, each as a share of the size of what it is an error of

# Of the solver and of finite differences. Nothing finer is told apart, even in clean data.
PRECISION = 1e-5
# Sampling a field, or another solver's tolerance, can leave this much of the change unexplained.
NEGLIGIBLE = 3e-4
# An effect below this could not pass for a term, and does not mislead a derivative.
SMALL = 0.01
# A scheme's leading error is fitted, but the next orders leave about this share of it.
HIGHER_ORDERS = 0.1
# Of the change. An error of the scheme that could take up more might stand in for the law.
NUISANCE_SHARE = 0.05
# With a larger standard error, a coefficient that was found may be a tenth off.
LOOSE = 0.075
# A stencil and a polynomial turn one value's squared rounding error into this many times as much.
ROUNDING_GAIN = 30
# Between the terms of a reaction; more would cost a forecast its digits.
MAX_CANCELLATION = 1e3

# Noise and windows

# Differences of this order leave a resolved signal at zero. A higher one leaves fewer samples.
DIFFERENCE_ORDER = 6
# Values of the field at which the noise is measured. Counting noise is nearly linear between them.
N_LEVELS = 8
# The share by which a measured variance may be off. Smaller differences mean nothing.
VARIANCE_TOLERANCE = 0.25
# Of the field's spread. It keeps the weights of clean data finite, and alike for all species.
LEAST_NOISE = 1e-6
# Of its peak, added to every spectrum. The finest scales of smooth noise would get all the weight.
WHITE_SHARE = 0.01
# Cells at a side on which the windows vanish. With fewer, the edge leaks into a fourth derivative.
TAPER = 6
# Cells over which the weight rises from a hole. A Gaussian of this width has nothing left at the
# grid's finest scale, where the derivatives of noise and of edges are huge.
HOLE_BLUR = 2

# Time, edges and first guesses

# Of a quadrature's weights, in absolute sum; uneven times can make a spline swing wildly.
MAX_GAIN = 5
# Intervals in which a slow effect, such as an edge's or a source's, shows.
LAG = 4
# An edge is explained unless it is this much worse than the worst strip inside, in squared error.
MISFIT_RATIO = 4.0
# Of the residual. From far away, a full step overshoots growth into a valley of its own.
FIRST_REACH = 0.1
# Of a plain law, as in the paper: the lowest that has two stable states.
PLAIN_DEGREE = 3
# Places along each axis in which values are fitted apart, to name the cause of a misfit.
N_PARTS = 4

# Forecasts

# Of the change between frames: an unseen term as large as this would spoil a forecast.
MATERIAL = 0.1
# That an unseen term is allowed, since a noisy residual overstates what many cells would show.
LEAST_GROWTH = 100
# Of the fitted roughness. A start with less is not noisy, even if the noise varies with the value.
PLAINLY_SMOOTHER = 1 / 4
