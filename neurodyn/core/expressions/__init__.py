"""One expression language for equations, netlists and traced Python rules, and its lowering."""
