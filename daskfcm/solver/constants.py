"""The solver's numbers, each with its reason.

A *radius* is the RMS distance from a row to its nearest centre.
"""

# The loop
MOST_REJECTED_IN_A_ROW = 2  # then comes a plain update, which never raises J
MOVE_BY_ROUNDING = 1e-14  # beside a wild value, so small a move would still swamp the rest of J
MOST_RADII = 100  # `tol` counts in these where wild values make the data's spread dwarf a cluster
# Steps within sampling error end a fit once they are negligible, or after enough passes. The
# optimum is then so flat that what is left of J, about 0.1%, is less than seeds differ by.
NEGLIGIBLE_STEP = 0.25  # RMS, in standard errors
NEGLIGIBLE_GAIN = 2e-5  # of J. With few rows for each cluster, a standard error is worth more.
ENOUGH_PASSES = 6
GAIN_PER_PASS = {"auto": 1000, "plain": 3}  # at best, how much smaller the next step is

# Converging on the sample. Tolerances are in radii.
SAMPLE_ITERATIONS = (5, 1000)  # between these, as many as the next number pays for
WORK_TO_CONVERGE = 2**34  # values × clusters × iterations: a few tenths of a second
WITHIN_ERROR = 0.15  # of a centre's standard error in the sample. Further steps only fit its noise.
ROUGH = 1 / 500  # the sample's own error is far larger than what this leaves
TO_COMPARE = 1 / 200  # enough to tell one optimum from another
TO_COMPARE_HARD = 1 / 50  # k-means creeps on for long without changing which optimum is the better
COMPARING_ITERATIONS = 50
CHECKING_ITERATIONS = 5  # on the whole sample, to confirm what swaps found on fewer rows
POLISHING_ITERATIONS = 40  # what a sample of every row may spend on going beyond the tolerance
MOST_POLISHED = 2**24  # values × clusters, past which those iterations are no longer cheap
POLISHED = 1 / 100  # of the tolerance, so that a small fit matches other tools to their last digit

# Sharing a sweep over the sample among threads
PIECE_WORK = 2**26  # half a millisecond: far more than handing it to a thread takes
PIECE_ROWS = 2048  # at least: a piece's own sums cost as much as some hundreds of rows
MOST_PIECES = 16
STORED_PER_FEATURE = 16  # sparse values whose sweep costs as much as a step over the centres

# The search for a good optimum
LEAST_SEARCH_ROWS = 8192
SEARCH_ROWS_PER_CLUSTER = 96  # with fewer, noise decides which optimum looks the better
CANDIDATE_ROWS = 16  # of which the best becomes a new centre
CENTERS_PER_DRAW, MOST_DRAWS = 32, 8  # one more draw shares a sweep for each so many centres
LEAST_GAIN = 1e-3  # of one cluster's share of J; a swap that gains less has only converged further
WORTH_A_SWAP = 0.05  # of that share: swaps that gain less on average have found no missed cluster
NEARLY_HARD = 1.2  # up to this m, swaps by the fuzzy J gain nothing on those of k-means
REMOTE_RADII = 3  # a group that lies nearer is worth a centre only if the first sample has it too
REMOTE_SHARE = 1 / 4  # of a centre's use to the rest, below which remote rows cannot win it
LEAST_GAIN_ON_SAMPLE = 1e-4  # of J, for the swaps to replace centres that have converged
PATIENCE = 4  # failed swaps before the search ends
SHORTLIST = 16  # the centres least useful to k-means, of which the fuzzy J picks one to remove
LEAST_SWAPPED, FEW_SWAPPED = 3, 5  # √c centres are swapped at once; past a few, a failure halves it
MANY_FEATURES = 32  # past which noise stalls k-means, so that it runs on principal components
LEAST_DIRECTIONS = 8
FURTHER_DIRECTIONS = 16  # beside the centres' span, in which a new centre may lie
SPARE_DIRECTIONS, POWER_ITERATIONS = 8, 4  # the usual settings of a randomised SVD

# Choosing m
LADDER = (2.0, 1.75, 1.5, 1.4, 1.3, 1.2, 1.15, 1.1, 1.05, 1.02, 1.01, 1.005, 1.002, 1.001)
MERGED = 0.25  # two centres' distance, over that of their rows' means
CLEARLY_APART = 0.75  # just under the m at which they merge, centres are still pulled together
APART_AFTER_AN_UPDATE = 2 / 3  # centres that end clearly apart have had 0.85 or more by then
TRIAL_TOLERANCE = 1 / 1000  # centres merge slowly
TRIAL_WITHIN_ERROR = WITHIN_ERROR / 5
MERGING_ITERATIONS = (1, 9)  # after each, a trial ends if its centres have merged

# L-BFGS
MEMORY = 16
LEAST_MEMORY = 3  # with sparse rows, each step that is remembered can cost as much as a sweep
REACH = 1 / 10  # of a radius: longer steps leave the start's basin
REACH_AFTER_REJECTION = 1 / 3  # of the step that was rejected

# Correcting the sample by full passes
NEAR_AN_OPTIMUM = 2e-3  # of J. From further off, the first correction is worth less than a read.
CORRECTIONS_KEPT = 4  # older ones tell of centres too far away
INNER_ITERATIONS = (4, 15)  # at least and at most
ITERATIONS_PER_ROW = 4  # of the sample's rows for each unknown, a centre's feature
INNER_TOLERANCE = 1 / 1000  # of the last step: each correction gains two or three digits at most
TRUSTED_STEPS = 4  # a correction may always go this many plain steps
MOST_FAILURES = 2  # corrections that beat no plain step, before L-BFGS takes over the full passes
FALLBACK_MEMORY = 32
