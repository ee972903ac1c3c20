version: 1
currency: GBP
per_usd: 0.80

sizes:
  hbv3-120:
    fallback: [hbv4, hbv2]
  hbv4-176:
    vm: Standard_HB176rs_v4
    vcpus: 176
    memory_gib: 768
    rdma: true

partitions:
  hpc: {size: hbv3, tier: spot, max_nodes: 16}
  spot-hc-44:
    max_time: 2-00:00:00

prices:
  - {size: hbv4, tier: spot, hourly: 0.75, from: 2027-01-01}
  - {size: hbv3, tier: spot, hourly: 0.45, from: 2027-03-01}
  - size: Standard_HB120rs_v3
    tier: spot
    hourly: 0.35
    from: 2027-01-01

policy:
  max_wait: 1:00:00
  max_attempts: 20

charging:
  free_under: 30m

service:
  url: https://scheduler.example:8443
  admins: [root, hpc-admin]
