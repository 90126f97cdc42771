regions:
  eu: [site-1, eu-frankfurt, eu-paris]
  us: [site-2, us-ashburn]
