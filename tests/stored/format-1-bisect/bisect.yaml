run: python -c "import tiny; assert tiny.version < '4', 'wrong sum'"
axes:
  pip.tiny: 1.0..5.0
  env.MODE: [fast]
