peers:
  telecom: [bgp]
  unicom: [bgp, mobile]
