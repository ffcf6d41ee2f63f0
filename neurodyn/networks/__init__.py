"""Network models, stated in weights, gains and time constants."""
