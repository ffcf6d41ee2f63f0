"""From a list of parts to equations, by nodal analysis."""
