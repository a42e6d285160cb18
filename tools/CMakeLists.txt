# The tonnage command and plan_bench.
