"""Learning rules, classifiers, backpropagation and radial networks."""
