apiVersion: moorage.dev/v1alpha1
kind: Reservation
metadata: {name: launch, namespace: shop}
spec:
  mode: Booking
  count: 48
  unit:
    requests: {cpu: "1", memory: 2Gi}
  divide: Weighted
  spread: [{topologyKey: topology.kubernetes.io/region}]
  windows:
  - {start: "2027-03-15T08:00:00Z", duration: 2d}
  leadTime: 1h
