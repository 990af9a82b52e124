"""Large-sample approximations of a posterior, which are used only on request."""
