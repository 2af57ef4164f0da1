"""Derivatives in forward and reverse mode.

`rules` lists the tables that say how each primitive is differentiated. None stands for a tangent
or cotangent that is known to be zero. Inside, a complex cotangent g pairs with a tangent t as
Re(g t), so reverse rules are plain transposes; `gradient` conjugates at the user's boundary.
"""
