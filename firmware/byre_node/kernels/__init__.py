"""The hot loops, in viper. See `compat` for the rules that keep them the same on every target.

Viper keeps only a function's first two arguments in registers. So the hottest kernels take their busiest
working variables there, and the caller passes zeros. Viper also does best with a sum's simplest term last.
"""
