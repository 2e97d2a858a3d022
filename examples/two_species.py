"""Learn patterns from ten pairs solved by py-pde, and forecast new ones 30 frames ahead."""

import time

from _cli import options
from systems import PEER_CASES, peer_movie, worst_error

from skrd import FCNNRegressor
from skrd.metrics import relative_l2_error
from skrd.plot import RolloutDisplay

arguments = options(__doc__)
for name in PEER_CASES[: 1 if arguments.small else None]:
    frames, truth, grid = peer_movie(name, n_frames=11, seed=0, small=arguments.small)
    began = time.perf_counter()
    model = FCNNRegressor(**grid).fit(frames)
    print(f"{name} ({time.perf_counter() - began:.1f} s, substeps={model.substeps_})")
    print(f"{model.equation_:.4g}")
    new = peer_movie(name, n_frames=31, seed=1, small=arguments.small)[0]
    error = relative_l2_error(new[-1], model.predict(new[0], 30))
    print(
        f"worst coefficient {worst_error(model.equation_, truth):.1e}, forecast error {error:.1e}\n"
    )
    if name == "Gray-Scott":
        display = RolloutDisplay.from_estimator(model, new[0], truth=new, species=1)
        display.figure_.savefig(arguments.out / "gray_scott.png")
        if not arguments.small:
            display.animate().save(arguments.out / "gray_scott.gif", writer="pillow")
