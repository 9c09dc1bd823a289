"""From a report to text in each format. Pure."""
