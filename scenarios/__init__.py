"""The bundled scenarios, installed as neurodyn.bundled.scenarios."""
