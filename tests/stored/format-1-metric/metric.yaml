run: echo "loss $LOSS"
metric: {pattern: 'loss (\S+)', min: 0, max: 1.5}
axes:
  env.LOSS: [0.0, 0.25, 2.5, nan, inf]
timeout: 30
