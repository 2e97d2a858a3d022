"""A progress bar without side effects on the process."""

import threading

from tqdm import tqdm


class ProgressBar(tqdm):
    """`tqdm` with a lock between threads.

    Its own lock is between processes, and creating that fixes the start method of
    `multiprocessing` for good, even if the bar is disabled.
    """

    monitor_interval = 0  # no watching thread, which would make a later fork unsafe


ProgressBar.set_lock(threading.RLock())
