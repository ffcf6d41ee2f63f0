"""Rules, and the state-space form that all built-in flows and maps share."""
