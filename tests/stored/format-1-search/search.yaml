run: python -c "import os, tiny; assert tiny.version < '3' or os.environ['MODE'] == 'safe', 'wrong sum'"
expect: wrong sum
axes:
  pip.tiny: [1.0, 3.0]
  env.MODE: [safe, fast, exact]
exclude:
  - {pip.tiny: 1.0, env.MODE: exact}
