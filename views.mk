liblspy_a_SOURCES += formats/profile.h
