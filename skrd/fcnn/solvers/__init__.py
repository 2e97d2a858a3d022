"""The ways to fit a family to snapshots: one step, the weak form, through the solver, and Adam."""
