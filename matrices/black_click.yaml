# A pinned black broke overnight although nobody had changed anything. `date` installs whatever is
# not pinned as of that day, and the report's package diff names the dependency that moved.
# To find the very day: repromatrix bisect black_click --axis date --only pip.black=22.1.0 --steady
run: black --quiet --code "x = 1"
axes:
  date: [2022-02-15, 2022-03-15, 2022-04-15, 2022-06-01]
  pip.black: [22.1.0, latest]
repeat: 3
timeout: 1m
