"""The live console: pages about a hub or about files, served by `moorage console` and by the controller."""
