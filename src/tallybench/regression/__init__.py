"""Is tonight's run worse than the accepted ones, and what changed?"""
