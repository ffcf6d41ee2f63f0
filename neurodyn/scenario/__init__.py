"""Scenario files, data files, reports and the command line."""
