# Model: compute capability. The first model of a capability stands for it in suggestions.
gpus:
  K80: 3.7
  GTX 750: 5.0
  M60: 5.2
  M40: 5.2
  GTX 960: 5.2
  GTX 970: 5.2
  GTX 980: 5.2
  P100: 6.0
  GP100: 6.0
  GTX 1080: 6.1
  GTX 1070: 6.1
  GTX 1060: 6.1
  GTX 1050: 6.1
  Titan Xp: 6.1
  P4: 6.1
  P40: 6.1
  P1000: 6.1
  P2000: 6.1
  P4000: 6.1
  P5000: 6.1
  P6000: 6.1
  V100: 7.0
  V100S: 7.0
  GV100: 7.0
  Titan V: 7.0
  Xavier: 7.2
  T4: 7.5
  T4G: 7.5
  T400: 7.5
  T600: 7.5
  T1000: 7.5
  T2000: 7.5
  GTX 1650: 7.5
  GTX 1660: 7.5
  RTX 2060: 7.5
  RTX 2070: 7.5
  RTX 2080: 7.5
  Titan RTX: 7.5
  Quadro RTX 3000: 7.5
  Quadro RTX 4000: 7.5
  Quadro RTX 5000: 7.5
  Quadro RTX 6000: 7.5
  Quadro RTX 8000: 7.5
  A100: 8.0
  A800: 8.0
  A30: 8.0
  A10G: 8.6
  A10: 8.6
  A2: 8.6
  A16: 8.6
  A40: 8.6
  RTX A1000: 8.6
  RTX A2000: 8.6
  RTX A3000: 8.6
  RTX A4000: 8.6
  RTX A4500: 8.6
  RTX A5000: 8.6
  RTX A5500: 8.6
  RTX A6000: 8.6
  RTX 2050: 8.6
  RTX 3050: 8.6
  RTX 3060: 8.6
  RTX 3070: 8.6
  RTX 3080: 8.6
  RTX 3090: 8.6
  Orin: 8.7
  L4: 8.9
  L20: 8.9
  L40: 8.9
  L40S: 8.9
  RTX 4050: 8.9
  RTX 4060: 8.9
  RTX 4070: 8.9
  RTX 4080: 8.9
  RTX 4090: 8.9
  RTX 2000 Ada: 8.9
  RTX 3000 Ada: 8.9
  RTX 3500 Ada: 8.9
  RTX 4000 Ada: 8.9
  RTX 4500 Ada: 8.9
  RTX 5000 Ada: 8.9
  RTX 5880 Ada: 8.9
  RTX 6000 Ada: 8.9
  H100: 9.0
  H200: 9.0
  H800: 9.0
  H20: 9.0
  GH200: 9.0
  B200: 10.0
  B100: 10.0
  GB200: 10.0
  B300: 10.3
  GB300: 10.3
  RTX 5090: 12.0
  RTX 5080: 12.0
  RTX 5070: 12.0
  RTX 5060: 12.0
  RTX 5050: 12.0
  RTX PRO 2000: 12.0
  RTX PRO 3000: 12.0
  RTX PRO 4000: 12.0
  RTX PRO 4500: 12.0
  RTX PRO 5000: 12.0
  RTX PRO 6000: 12.0
  GB10: 12.1

architectures:
  kepler: [3.0, 3.5, 3.7]
  maxwell: [5.0, 5.2]
  pascal: [6.0, 6.1]
  volta: 7.0
  turing: 7.5
  ampere: [8.0, 8.6, 8.7]
  ada: 8.9
  hopper: 9.0
  blackwell: [10.0, 10.3, 11.0, 12.0, 12.1]
