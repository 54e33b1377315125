"""A mutation benchmark: would the suite go red if a converter shipped a regression?"""
