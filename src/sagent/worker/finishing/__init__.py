"""From a report to a result, and from there to a merge."""
