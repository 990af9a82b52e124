"""Charts of densities, losses and risks. `render` draws them."""
