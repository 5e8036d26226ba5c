-- A module without code: once it has been loaded, only this file tells its words from data.
return { zones = {} }
