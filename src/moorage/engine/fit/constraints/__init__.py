"""The constraints that decide which nodes a pod may take, as kube-scheduler's filter plugins do.

To add one, subclass `Constraint` in a module here, and list it in `registry.py`.
Requests and host ports need none: they are amounts, which the ledger counts.
"""
