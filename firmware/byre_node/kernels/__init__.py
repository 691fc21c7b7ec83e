"""The hot loops, in viper. See `compat` for the rules that keep them the same on every target."""
