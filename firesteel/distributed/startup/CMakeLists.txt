firesteel_sources(
  SOURCES door.cpp meeting.cpp private_sockets.cpp socket.cpp store.cpp)
