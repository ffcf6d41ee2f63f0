"""The bundled netlists and op-amp data, installed as neurodyn.bundled.circuits."""
