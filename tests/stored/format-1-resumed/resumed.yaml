run: python repro.py
files: [repro.py]
axes:
  extra:
    - {name: dep, packages: [tiny==1.0]}
  env.MODE: [a, b]
