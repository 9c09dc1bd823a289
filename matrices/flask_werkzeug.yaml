# Flask stopped importing the day Werkzeug 3.0 came out: "cannot import name 'url_quote'".
# Which of the two has to change? Needs no GPU and no Docker.
run: python -c "import flask"
axes:
  pip.flask: [2.1.3, 2.2.2, 2.2.5, 3.0.0]
  pip.werkzeug: [2.2.3, 2.3.7, 3.0.0, 3.0.6]
repeat: 3
timeout: 1m
