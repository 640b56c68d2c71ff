# The JNI layer finds these classes and their members by name.
-keep class hexcast.** { *; }
