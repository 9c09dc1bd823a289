# The release that torch's nightlies led to, and roughly the first day on which they did.
# The real switch can be weeks off, so the index has the last word and neighbours are probed too.
nightly_bases:
  1.6.0: 2020-03-25
  1.7.0: 2020-07-01
  1.8.0: 2020-10-03
  1.9.0: 2021-02-15
  1.10.0: 2021-06-01
  1.11.0: 2021-09-25
  1.12.0: 2022-02-12
  1.13.0: 2022-05-25
  1.14.0: 2022-10-07
  2.0.0: 2022-12-08
  2.1.0: 2023-03-02
  2.2.0: 2023-09-04
  2.3.0: 2023-12-12
  2.4.0: 2024-03-15
  2.5.0: 2024-06-14
  2.6.0: 2024-09-14
  2.7.0: 2025-01-06
  2.8.0: 2025-03-18
  2.9.0: 2025-06-27
  2.10.0: 2025-09-10
  2.11.0: 2025-12-15
  2.12.0: 2026-02-18
  2.13.0: 2026-04-23
  2.14.0: 2026-06-29
  2.15.0: 2026-08-12
  2.16.0: 2026-10-07
  2.17.0: 2026-12-01

# The days on which nightlies were built for a CUDA version. A missing end is open or unknown.
nightly_variants:
  10.2: {until: 2022-10-31}
  11.3: {from: 2021-06-01, until: 2022-10-31}
  11.6: {from: 2022-03-01, until: 2023-02-01}
  11.7: {from: 2022-06-01, until: 2023-05-23}
  11.8: {from: 2023-01-04, until: 2025-06-09}
  12.1: {from: 2023-04-28, until: 2024-11-12}
  12.4: {from: 2024-05-01, until: 2025-03-10}
  12.6: {from: 2024-11-15}
  12.8: {from: 2025-02-03, until: 2026-04-07}
  13.0: {from: 2025-08-27}
  13.2: {from: 2026-04-01}
  13.4: {from: 2026-08-10}
