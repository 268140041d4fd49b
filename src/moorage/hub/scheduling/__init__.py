"""The scheduling loop, from its work queue to delivery, and the service that places Tenants on request."""
