"""What `moorage install` and `moorage schema` print: CRDs, RBAC, the Deployment and a JSON Schema."""
