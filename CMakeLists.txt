cmake_minimum_required(VERSION 3.18)
project(splatad_ns LANGUAGES CXX)
