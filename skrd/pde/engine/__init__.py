"""Reaction-diffusion steps on flat padded buffers, eager or compiled."""
