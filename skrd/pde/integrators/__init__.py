"""Ways to advance a law in time: Euler's steps, and two methods under error control."""
