firesteel_sources(
  SOURCES private_sockets.cpp socket.cpp)
