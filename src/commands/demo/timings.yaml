spec:
  clusterHealthCheck: {period: 1s, failureThreshold: 2}
  controllerDuration: {availableDelay: 1s, unavailableDelay: 1s}
