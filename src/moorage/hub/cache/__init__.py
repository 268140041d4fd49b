"""The controller's view of the hub, and the notes that it stores there."""
