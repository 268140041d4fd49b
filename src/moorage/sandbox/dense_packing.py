"""A scheduler profile that fills node after node, so that an autoscaler can remove the rest."""

NAME = "moorage-dense"
# MostAllocated alone does not pack: the default topology spread deals a Deployment's pods round the nodes.
PROFILE = {
    "schedulerName": NAME,
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
    "pluginConfig": [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}},
        {"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": []}},
    ],
}
