"""The federated protocol, whatever the link: tasks, checkpoints, the coordinator and a site."""
