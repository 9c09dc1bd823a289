"""Find the error in a command's output and give it a name that is the same wherever it recurs."""
